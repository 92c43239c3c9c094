//! libnccl, from 2.10 on.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::path::{Path, PathBuf};

use super::find;
use super::foreign::{Address, Handle, call, functions, string};
use crate::collective::{Builtin, Call};
use crate::data::mulsum_scalar;
use crate::operation::Operation;
use crate::{DataType, Error, Op};

functions! {
    struct Functions {
        ncclGetVersion(*mut c_int) -> c_int;
        ncclGetErrorString(c_int) -> *const c_char;
        ncclGetLastError(Handle) -> *const c_char;
        ncclGetUniqueId(*mut UniqueId) -> c_int;
        ncclCommInitRank(*mut Handle, c_int, UniqueId, c_int) -> c_int;
        ncclCommInitRankConfig(*mut Handle, c_int, UniqueId, c_int, *mut Config) -> c_int;
        ncclCommGetAsyncError(Handle, *mut c_int) -> c_int;
        ncclCommDestroy(Handle) -> c_int;
        ncclGroupStart() -> c_int;
        ncclGroupEnd() -> c_int;
        ncclMemAlloc(*mut Address, usize) -> c_int;
        ncclMemFree(Address) -> c_int;
        ncclCommRegister(Handle, Address, usize, *mut Handle) -> c_int;
        ncclCommDeregister(Handle, Handle) -> c_int;
        ncclCommWindowRegister(Handle, Address, usize, *mut Handle, c_int) -> c_int;
        ncclCommWindowDeregister(Handle, Handle) -> c_int;
        ncclRedOpCreatePreMulSum(*mut c_int, *const u64, c_int, c_int, Handle) -> c_int;
        ncclRedOpDestroy(c_int, Handle) -> c_int;
        ncclAllReduce(Address, Address, usize, c_int, c_int, Handle, Handle) -> c_int;
        ncclReduceScatter(Address, Address, usize, c_int, c_int, Handle, Handle) -> c_int;
        ncclReduce(Address, Address, usize, c_int, c_int, c_int, Handle, Handle) -> c_int;
        ncclAllGather(Address, Address, usize, c_int, Handle, Handle) -> c_int;
        ncclBroadcast(Address, Address, usize, c_int, c_int, Handle, Handle) -> c_int;
        ncclAlltoAll(Address, Address, usize, c_int, Handle, Handle) -> c_int;
        ncclGather(Address, Address, usize, c_int, c_int, Handle, Handle) -> c_int;
        ncclScatter(Address, Address, usize, c_int, c_int, Handle, Handle) -> c_int;
        ncclSend(Address, usize, c_int, c_int, Handle, Handle) -> c_int;
        ncclRecv(Address, usize, c_int, c_int, Handle, Handle) -> c_int;
    }
}

/// The first version to have each feature, as `ncclGetVersion` numbers them.
pub(super) mod since {
    pub(crate) const SUPPORTED: u32 = 21000;
    pub(crate) const MULSUM: u32 = 21100;
    pub(crate) const REGISTRATION: u32 = 21900;
    pub(crate) const FP8: u32 = 22400;
    pub(crate) const WINDOWS: u32 = 22700;
    pub(crate) const BUILTIN_EXCHANGES: u32 = 22800;
    pub(super) const NVLINK_SCHEDULING: u32 = 22800;
}

const SCALAR_ON_HOST: c_int = 1;
const WINDOW_SYMMETRIC: c_int = 1;
const UNSET: c_int = c_int::MIN;

/// What the ranks of one communicator share in order to find each other.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct UniqueId(pub [u8; 128]);

/// `ncclConfig_t` as of 2.30. Older libraries read as much of it as they know.
#[repr(C)]
struct Config {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking_to_max_ctas: [c_int; 4],
    net_name: usize,
    split_share_and_traffic_class: [c_int; 2],
    comm_name: usize,
    collnet_to_channels_per_peer: [c_int; 5],
    nvlink_centric_sched: c_int,
    graph_usage_and_rma_contexts: [c_int; 2],
    max_p2p_peers: c_int,
    graph_stream_ordering: c_int,
}

impl Config {
    /// NCCL's defaults, but for the two settings that nccl-tests makes.
    fn new(version: u32, max_peers: Option<c_int>) -> Self {
        Self {
            size: size_of::<Self>(),
            magic: 0xcafe_beef,
            version: version.min(23000),
            blocking_to_max_ctas: [UNSET; 4],
            net_name: 0,
            split_share_and_traffic_class: [UNSET; 2],
            comm_name: 0,
            collnet_to_channels_per_peer: [UNSET; 5],
            nvlink_centric_sched: 1,
            graph_usage_and_rma_contexts: [UNSET; 2],
            max_p2p_peers: max_peers.unwrap_or(UNSET),
            graph_stream_ordering: UNSET,
        }
    }
}

pub(super) struct Library {
    functions: Functions,
    pub version: u32,
    pub path: PathBuf,
}

impl Library {
    /// Loads the library at `path`, or else the first that is found.
    pub(super) fn find(path: Option<&Path>) -> Result<Self, Error> {
        let failure = |cause| Error::Nccl { call: "loading the library".into(), cause };
        let library = find::first(path, Self::load).map_err(failure)?;
        if library.version < since::SUPPORTED {
            let (path, version) = (library.path.display(), library.version);
            return Err(failure(format!(
                "{path} is version {version}, and 2.10 is the oldest that works"
            )));
        }
        Ok(library)
    }

    fn load(file: &Path) -> Result<Self, String> {
        let functions = Functions::load(file)?;
        let get_version =
            functions.ncclGetVersion.ok_or(format!("{} is not NCCL", file.display()))?;
        let mut version = 0;
        // SAFETY: it writes one int, and cannot fail given somewhere to write it.
        unsafe { get_version(&mut version) };
        let path = find::file_mapped_at(get_version as usize).unwrap_or_else(|| file.to_owned());
        Ok(Self { functions, version: version as u32, path })
    }

    pub(super) fn unique_id(&self) -> Result<UniqueId, Error> {
        let mut id = UniqueId([0; 128]);
        // SAFETY: it writes 128 bytes.
        unsafe { call!(self, ncclGetUniqueId(&mut id)) }?;
        Ok(id)
    }

    pub(super) fn begin_group(&self) -> Result<(), Error> {
        // SAFETY: it takes nothing.
        unsafe { call!(self, ncclGroupStart()) }
    }

    pub(super) fn end_group(&self) -> Result<(), Error> {
        // SAFETY: it takes nothing. Handles that it fills in are in leaked memory.
        unsafe { call!(self, ncclGroupEnd()) }
    }

    /// Makes `calls` as one group, so that none of them blocks the others.
    pub(super) fn group<T>(&self, calls: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.begin_group()?;
        let result = calls()?;
        self.end_group().map(|()| result)
    }

    /// Joins the current GPU to a communicator.
    pub(super) fn join(
        &self,
        id: UniqueId,
        (rank, ranks): (usize, usize),
        max_peers: Option<c_int>,
    ) -> Result<Pending, Error> {
        let (rank, ranks, handle) = (rank as c_int, ranks as c_int, Pending::new());
        let mut config = Config::new(self.version, max_peers);
        // SAFETY: the configuration is copied at once, and `handle` outlives any group.
        unsafe {
            if self.version >= since::NVLINK_SCHEDULING {
                call!(self, ncclCommInitRankConfig(handle.place(), ranks, id, rank, &mut config))?;
            } else {
                call!(self, ncclCommInitRank(handle.place(), ranks, id, rank))?;
            }
        }
        Ok(handle)
    }

    /// Memory on the current GPU that suits all of NCCL's transports.
    pub(super) fn allocate(&self, bytes: usize) -> Result<Address, Error> {
        let mut address = 0;
        // SAFETY: it writes one address.
        unsafe { call!(self, ncclMemAlloc(&mut address, bytes)) }?;
        Ok(address)
    }

    pub(super) fn free(&self, address: Address) -> Result<(), Error> {
        // SAFETY: the driver checks device addresses; a bad one cannot harm the host.
        unsafe { call!(self, ncclMemFree(address)) }
    }

    fn check(&self, call: &str, status: Option<c_int>) -> Result<(), Error> {
        let cause = match status {
            Some(0) => return Ok(()),
            Some(status) => {
                let Functions { ncclGetErrorString: meaning, ncclGetLastError: last, .. } =
                    self.functions;
                // SAFETY: both return static strings, and the second ignores its argument.
                let texts = unsafe {
                    [meaning.map(|f| string(f(status))), last.map(|f| string(f(Handle::default())))]
                };
                let texts = texts.into_iter().flatten().filter(|text| !text.is_empty());
                Vec::from_iter(texts).join(": ")
            }
            None => format!("version {} does not have it", self.version),
        };
        Err(Error::Nccl { call: call.into(), cause })
    }
}

/// A handle that NCCL fills in by the end of the current group.
pub(super) struct Pending(&'static Cell<Handle>);

impl Pending {
    /// Leaked, since after an error the group stays open and NCCL keeps the pointer.
    fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    fn place(&self) -> *mut Handle {
        self.0.as_ptr()
    }
}

/// One rank of a communicator, and the stream on which it works.
pub(super) struct Communicator<'a> {
    library: &'a Library,
    handle: Handle,
    stream: Handle,
}

/// A buffer that a communicator has been told of.
pub(super) struct Registered {
    handle: Handle,
    symmetric: bool,
}

impl Registered {
    pub(super) fn new(pending: Pending, symmetric: bool) -> Self {
        Self { handle: pending.0.get(), symmetric }
    }
}

impl<'a> Communicator<'a> {
    /// Call it once the group in which the rank joined has ended.
    pub(super) fn new(library: &'a Library, joined: Pending, stream: Handle) -> Self {
        Self { library, handle: joined.0.get(), stream }
    }

    pub(super) fn register(
        &self,
        buffer: Address,
        bytes: usize,
        symmetric: bool,
    ) -> Result<Pending, Error> {
        let (Self { library, handle: comm, .. }, handle) = (self, Pending::new());
        // SAFETY: the communicator is alive, and `handle` outlives any group.
        unsafe {
            if symmetric {
                call!(
                    library,
                    ncclCommWindowRegister(*comm, buffer, bytes, handle.place(), WINDOW_SYMMETRIC)
                )?;
            } else {
                call!(library, ncclCommRegister(*comm, buffer, bytes, handle.place()))?;
            }
        }
        Ok(handle)
    }

    /// Queues an operation as one call. An exchange must have a built-in form.
    pub(super) fn collective(
        &self,
        operation: &Operation,
        from: Address,
        to: Address,
    ) -> Result<(), Error> {
        let Self { library, handle: comm, stream } = *self;
        let (count, ty, root) =
            (operation.count, operation.datatype as c_int, operation.root as c_int);
        let mut op = operation.op.map_or(0, |op| op as c_int);
        let scaled = operation.op == Some(Op::Mulsum);
        // SAFETY: the communicator is alive, the scalar is copied at once, and all other pointers
        // are to device memory.
        unsafe {
            if scaled {
                let scalar = mulsum_scalar(operation.datatype, operation.rank);
                call!(
                    library,
                    ncclRedOpCreatePreMulSum(&mut op, &scalar, ty, SCALAR_ON_HOST, comm)
                )?;
            }
            match &operation.call {
                Call::AllReduce => {
                    call!(library, ncclAllReduce(from, to, count, ty, op, comm, stream))
                }
                Call::AllGather => call!(library, ncclAllGather(from, to, count, ty, comm, stream)),
                Call::ReduceScatter => {
                    call!(library, ncclReduceScatter(from, to, count, ty, op, comm, stream))
                }
                Call::Broadcast => {
                    call!(library, ncclBroadcast(from, to, count, ty, root, comm, stream))
                }
                Call::Reduce => {
                    call!(library, ncclReduce(from, to, count, ty, op, root, comm, stream))
                }
                Call::Exchange(exchange) => match exchange.builtin {
                    Some(Builtin::Alltoall) => {
                        call!(library, ncclAlltoAll(from, to, count, ty, comm, stream))
                    }
                    Some(Builtin::Gather) => {
                        call!(library, ncclGather(from, to, count, ty, root, comm, stream))
                    }
                    Some(Builtin::Scatter) => {
                        call!(library, ncclScatter(from, to, count, ty, root, comm, stream))
                    }
                    None => {
                        Err(Error::Internal("NCCL has no single call for this exchange".into()))
                    }
                },
            }?;
            if scaled {
                call!(library, ncclRedOpDestroy(op, comm))?;
            }
        }
        Ok(())
    }

    pub(super) fn send(
        &self,
        from: Address,
        count: usize,
        datatype: DataType,
        peer: usize,
    ) -> Result<(), Error> {
        let Self { library, handle, stream } = *self;
        // SAFETY: the communicator is alive, and the buffer is device memory.
        unsafe {
            call!(library, ncclSend(from, count, datatype as c_int, peer as c_int, handle, stream))
        }
    }

    pub(super) fn receive(
        &self,
        to: Address,
        count: usize,
        datatype: DataType,
        peer: usize,
    ) -> Result<(), Error> {
        let Self { library, handle, stream } = *self;
        // SAFETY: the communicator is alive, and the buffer is device memory.
        unsafe {
            call!(library, ncclRecv(to, count, datatype as c_int, peer as c_int, handle, stream))
        }
    }

    /// Fails if queued work has, as when a peer closes its connection.
    pub(super) fn check_health(&self) -> Result<(), Error> {
        let mut status = 0;
        // SAFETY: the communicator is alive, and it writes one int.
        unsafe { call!(self.library, ncclCommGetAsyncError(self.handle, &mut status)) }?;
        self.library.check("a queued operation", Some(status))
    }

    pub(super) fn destroy(self, buffers: Vec<Registered>) -> Result<(), Error> {
        // SAFETY: every handle is consumed, so none is used again.
        unsafe {
            for Registered { handle, symmetric } in buffers {
                if symmetric {
                    call!(self.library, ncclCommWindowDeregister(self.handle, handle))?;
                } else {
                    call!(self.library, ncclCommDeregister(self.handle, handle))?;
                }
            }
            call!(self.library, ncclCommDestroy(self.handle))
        }
    }
}
