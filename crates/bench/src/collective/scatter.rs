//! Each rank gets its own block of the root's input.

use super::{Builtin, Call, Definition, Exchange, Request, Shape, Span, Swap, Transfer};

pub(super) struct Scatter;

impl Definition for Scatter {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::scattering(request)
    }

    fn result(&self, request: &Request<'_>, rank: usize) -> Option<Vec<Span>> {
        Some(vec![Span::input(request.root, rank * request.block(), request.block())])
    }

    fn call(&self, request: &Request<'_>, rank: usize) -> Call {
        let (root, block) = (request.root, request.block());
        let swaps = request.pairs(rank).map(|(to, from)| Swap {
            send: Transfer::input(to, to * block, block).filter(|_| rank == root),
            receive: Transfer::output(from, 0, block).filter(|_| from == root),
        });
        let builtin = Some(Builtin::Scatter);
        Call::Exchange(Exchange { swaps: swaps.collect(), builtin, ..Exchange::default() })
    }

    fn takes_root(&self) -> bool {
        true
    }
}
