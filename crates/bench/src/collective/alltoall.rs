//! Each rank gets its own block of every input, in rank order.

use super::{Builtin, Call, Definition, Exchange, Request, Shape, Span, Swap, Transfer};

pub(super) struct Alltoall;

impl Definition for Alltoall {
    fn shape(&self, request: &Request<'_>) -> Shape {
        let len = request.block() * request.ranks;
        Shape { count: request.block(), input: len, output: len }
    }

    fn result(&self, request: &Request<'_>, rank: usize) -> Option<Vec<Span>> {
        Some(request.block_of_each(rank * request.block()))
    }

    fn call(&self, request: &Request<'_>, rank: usize) -> Call {
        let block = request.block();
        let swaps = request.pairs(rank).map(|(to, from)| Swap {
            send: Transfer::input(to, to * block, block),
            receive: Transfer::output(from, from * block, block),
        });
        let builtin = Some(Builtin::Alltoall);
        Call::Exchange(Exchange { swaps: swaps.collect(), builtin, ..Exchange::default() })
    }

    fn works_in_place(&self) -> bool {
        false
    }
}
