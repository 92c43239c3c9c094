//! The root gets all inputs, in rank order.

use super::{Builtin, Call, Definition, Exchange, Request, Shape, Span, Swap, Transfer};

pub(super) struct Gather;

impl Definition for Gather {
    fn shape(&self, request: &Request<'_>) -> Shape {
        Shape::gathering(request)
    }

    fn result(&self, request: &Request<'_>, rank: usize) -> Option<Vec<Span>> {
        (rank == request.root).then(|| request.block_of_each(0))
    }

    fn call(&self, request: &Request<'_>, rank: usize) -> Call {
        let (root, block) = (request.root, request.block());
        let swaps = request.pairs(rank).map(|(to, from)| Swap {
            send: Transfer::input(to, 0, block).filter(|_| to == root),
            receive: Transfer::output(from, from * block, block).filter(|_| rank == root),
        });
        let builtin = Some(Builtin::Gather);
        Call::Exchange(Exchange { swaps: swaps.collect(), builtin, ..Exchange::default() })
    }

    fn takes_root(&self) -> bool {
        true
    }
}
