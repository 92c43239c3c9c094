//! Each rank gets the input of the rank before it in a ring.

use super::{Call, Definition, Exchange, Request, Shape, Span, Swap, Transfer};

pub(super) struct Sendrecv;

impl Definition for Sendrecv {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::whole(request)
    }

    fn result(&self, request: &Request<'_>, rank: usize) -> Option<Vec<Span>> {
        Some(vec![Span::input(previous(request, rank), 0, request.elements)])
    }

    fn call(&self, request: &Request<'_>, rank: usize) -> Call {
        let swap = Swap {
            send: Transfer::input((rank + 1) % request.ranks, 0, request.elements),
            receive: Transfer::output(previous(request, rank), 0, request.elements),
        };
        Call::Exchange(Exchange { swaps: vec![swap], ..Exchange::default() })
    }

    fn bus_factor(&self, _ranks: f64) -> f64 {
        1.0
    }

    /// The operator changes nothing, but nccl-tests prints a table for each.
    fn takes_op(&self) -> bool {
        true
    }

    fn works_in_place(&self) -> bool {
        false
    }
}

fn previous(request: &Request<'_>, rank: usize) -> usize {
    (rank + request.ranks - 1) % request.ranks
}
