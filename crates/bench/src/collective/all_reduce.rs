//! Every rank gets the reduction of all inputs.

use super::{Call, Definition, Request, Shape, Span};

pub(super) struct AllReduce;

impl Definition for AllReduce {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::whole(request)
    }

    fn result(&self, request: &Request<'_>, _rank: usize) -> Option<Vec<Span>> {
        Some(vec![Span::reduction(0, request.elements)])
    }

    fn call(&self, _request: &Request<'_>, _rank: usize) -> Call {
        Call::AllReduce
    }

    fn bus_factor(&self, ranks: f64) -> f64 {
        2.0 * (ranks - 1.0) / ranks
    }

    fn takes_op(&self) -> bool {
        true
    }
}
