//! Every rank gets all inputs, in rank order.

use super::{Call, Definition, Request, Shape, Span};

pub(super) struct AllGather;

impl Definition for AllGather {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::gathering(request)
    }

    fn result(&self, request: &Request<'_>, _rank: usize) -> Option<Vec<Span>> {
        Some(request.block_of_each(0))
    }

    fn call(&self, _request: &Request<'_>, _rank: usize) -> Call {
        Call::AllGather
    }
}
