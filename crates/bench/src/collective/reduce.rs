//! The root gets the reduction of all inputs.

use super::{Call, Definition, Request, Shape, Span};

pub(super) struct Reduce;

impl Definition for Reduce {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::whole(request)
    }

    fn result(&self, request: &Request<'_>, rank: usize) -> Option<Vec<Span>> {
        (rank == request.root).then(|| vec![Span::reduction(0, request.elements)])
    }

    fn call(&self, _request: &Request<'_>, _rank: usize) -> Call {
        Call::Reduce
    }

    fn bus_factor(&self, _ranks: f64) -> f64 {
        1.0
    }

    fn takes_op(&self) -> bool {
        true
    }

    fn takes_root(&self) -> bool {
        true
    }
}
