//! Each rank gets its own block of the reduction of all inputs.

use super::{Call, Definition, Request, Shape, Span};

pub(super) struct ReduceScatter;

impl Definition for ReduceScatter {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::scattering(request)
    }

    fn result(&self, request: &Request<'_>, rank: usize) -> Option<Vec<Span>> {
        Some(vec![Span::reduction(rank * request.block(), request.block())])
    }

    fn call(&self, _request: &Request<'_>, _rank: usize) -> Call {
        Call::ReduceScatter
    }

    fn takes_op(&self) -> bool {
        true
    }
}
