//! Every rank gets the root's input.

use super::{Call, Definition, Request, Shape, Span};

pub(super) struct Broadcast;

impl Definition for Broadcast {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::whole(request)
    }

    fn result(&self, request: &Request<'_>, _rank: usize) -> Option<Vec<Span>> {
        Some(vec![Span::input(request.root, 0, request.elements)])
    }

    fn call(&self, _request: &Request<'_>, _rank: usize) -> Call {
        Call::Broadcast
    }

    fn bus_factor(&self, _ranks: f64) -> f64 {
        1.0
    }

    fn takes_root(&self) -> bool {
        true
    }
}
