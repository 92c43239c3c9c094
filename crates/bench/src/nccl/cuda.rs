//! The CUDA driver. Only calls that CUDA 11.4 had are used, and no runtime library.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use super::foreign::{Address, Handle, call, functions, string};
use crate::Error;

functions! {
    struct Functions {
        cuInit(c_uint) -> c_int;
        cuGetErrorName(c_int, *mut *const c_char) -> c_int;
        cuGetErrorString(c_int, *mut *const c_char) -> c_int;
        cuDeviceGetCount(*mut c_int) -> c_int;
        cuDeviceGet(*mut c_int, c_int) -> c_int;
        cuDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
        cuDeviceGetAttribute(*mut c_int, c_int, c_int) -> c_int;
        cuDeviceTotalMem_v2(*mut usize, c_int) -> c_int;
        cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> c_int;
        cuCtxSetCurrent(Handle) -> c_int;
        cuStreamCreate(*mut Handle, c_uint) -> c_int;
        cuStreamQuery(Handle) -> c_int;
        cuStreamSynchronize(Handle) -> c_int;
        cuMemAlloc_v2(*mut Address, usize) -> c_int;
        cuMemFree_v2(Address) -> c_int;
        cuMemcpyDtoDAsync_v2(Address, Address, usize, Handle) -> c_int;
        cuMemcpyDtoHAsync_v2(*mut u8, Address, usize, Handle) -> c_int;
        cuMemcpyHtoDAsync_v2(Address, *const u8, usize, Handle) -> c_int;
        cuModuleLoadData(*mut Handle, *const c_char) -> c_int;
        cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
        cuLaunchKernel(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle,
            *const *const c_void, *mut c_void
        ) -> c_int;
        cuEventCreate(*mut Handle, c_uint) -> c_int;
        cuEventRecord(Handle, Handle) -> c_int;
        cuEventQuery(Handle) -> c_int;
        cuEventElapsedTime(*mut f32, Handle, Handle) -> c_int;
        cuStreamBeginCapture_v2(Handle, c_int) -> c_int;
        cuStreamEndCapture(Handle, *mut Handle) -> c_int;
        cuGraphInstantiateWithFlags(*mut Handle, Handle, u64) -> c_int;
        cuGraphLaunch(Handle, Handle) -> c_int;
        cuGraphExecDestroy(Handle) -> c_int;
        cuGraphDestroy(Handle) -> c_int;
    }
}

const NOT_READY: c_int = 600;
const STREAM_NON_BLOCKING: c_uint = 1;
/// NCCL may allocate while it connects during a capture, which the global mode forbids.
const CAPTURE_THREAD_LOCAL: c_int = 1;
const PCI_BUS: c_int = 33;
const PCI_DEVICE: c_int = 34;
const PCI_DOMAIN: c_int = 50;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;

pub(super) struct Driver {
    functions: Functions,
}

/// What a GPU is.
pub(super) struct Properties {
    pub name: String,
    pub bus: String,
    pub memory: usize,
    /// The major number of its compute capability: 9 for Hopper.
    pub generation: c_int,
}

impl Driver {
    pub(super) fn start() -> Result<Self, Error> {
        let functions = Functions::load(Path::new("libcuda.so.1"))
            .map_err(|cause| Error::Cuda { call: "loading the driver".into(), cause })?;
        let driver = Self { functions };
        // SAFETY: it takes no pointer.
        unsafe { call!(driver, cuInit(0)) }?;
        Ok(driver)
    }

    pub(super) fn device_count(&self) -> Result<usize, Error> {
        let mut count = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self, cuDeviceGetCount(&mut count)) }?;
        Ok(count as usize)
    }

    pub(super) fn properties(&self, index: usize) -> Result<Properties, Error> {
        let device = self.device(index)?;
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: it writes one int.
            unsafe { call!(self, cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value)
        };
        let (domain, bus, slot) =
            (attribute(PCI_DOMAIN)?, attribute(PCI_BUS)?, attribute(PCI_DEVICE)?);
        let (mut name, mut memory) = ([0; 256], 0);
        // SAFETY: these write one size, and at most 255 bytes of `name`, whose last stays zero.
        let name = unsafe {
            call!(self, cuDeviceTotalMem_v2(&mut memory, device))?;
            call!(self, cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            string(name.as_ptr())
        };
        let bus = format!("{domain:04x}:{bus:02x}:{slot:02x}");
        Ok(Properties { name, bus, memory, generation: attribute(COMPUTE_CAPABILITY_MAJOR)? })
    }

    /// Opens a stream in the device's primary context, which is the one that NCCL uses.
    pub(super) fn open(&self, index: usize, null_stream: bool) -> Result<Stream<'_>, Error> {
        let device = self.device(index)?;
        let (mut context, mut handle) = Default::default();
        // SAFETY: each writes one handle, or takes the one just written.
        unsafe {
            call!(self, cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(self, cuCtxSetCurrent(context))?;
            if !null_stream {
                call!(self, cuStreamCreate(&mut handle, STREAM_NON_BLOCKING))?;
            }
        }
        Ok(Stream { driver: self, context, handle })
    }

    fn device(&self, index: usize) -> Result<c_int, Error> {
        let mut device = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self, cuDeviceGet(&mut device, index as c_int)) }?;
        Ok(device)
    }

    fn check(&self, call: &str, status: Option<c_int>) -> Result<(), Error> {
        let cause = match status {
            Some(0) => return Ok(()),
            Some(status) => {
                let [name, meaning] =
                    [self.functions.cuGetErrorName, self.functions.cuGetErrorString].map(
                        |look_up| {
                            let mut text = null();
                            // SAFETY: it points `text` at a static string, or leaves it null.
                            unsafe {
                                look_up.map(|look_up| look_up(status, &mut text));
                                string(text)
                            }
                        },
                    );
                format!("{name} ({status}): {meaning}")
            }
            None => "this driver is too old to have it".into(),
        };
        Err(Error::Cuda { call: call.into(), cause })
    }

    /// The answer to a query, for which "not ready" is no failure.
    fn ready(&self, call: &str, status: Option<c_int>) -> Result<bool, Error> {
        if status == Some(NOT_READY) { Ok(false) } else { self.check(call, status).map(|()| true) }
    }
}

/// A queue of work on one GPU. Each method first makes that GPU the thread's current one.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    driver: &'a Driver,
    context: Handle,
    pub handle: Handle,
}

#[derive(Clone, Copy)]
pub(super) struct Event(Handle);

#[derive(Clone, Copy)]
pub(super) struct Kernel(Handle);

/// A captured graph and its runnable form.
pub(super) struct Graph(Handle, Handle);

impl<'a> Stream<'a> {
    pub(super) fn activate(self) -> Result<&'a Driver, Error> {
        // SAFETY: the context is retained and never released.
        unsafe { call!(self.driver, cuCtxSetCurrent(self.context)) }?;
        Ok(self.driver)
    }

    pub(super) fn is_idle(self) -> Result<bool, Error> {
        let driver = self.activate()?;
        // SAFETY: the stream is never destroyed.
        let status = driver.functions.cuStreamQuery.map(|query| unsafe { query(self.handle) });
        driver.ready("cuStreamQuery", status)
    }

    pub(super) fn allocate(self, bytes: usize) -> Result<Address, Error> {
        let (driver, mut address) = (self.activate()?, 0);
        // SAFETY: it writes one address.
        unsafe { call!(driver, cuMemAlloc_v2(&mut address, bytes)) }?;
        Ok(address)
    }

    pub(super) fn free(self, address: Address) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: the driver checks device addresses; a bad one cannot harm the host.
        unsafe { call!(driver, cuMemFree_v2(address)) }
    }

    pub(super) fn copy(self, from: Address, to: Address, bytes: usize) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: it touches only device memory.
        unsafe { call!(driver, cuMemcpyDtoDAsync_v2(to, from, bytes, self.handle)) }
    }

    /// Waits for earlier work, so call it only when that involves no other rank.
    pub(super) fn download(self, from: Address, to: &mut [u8]) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: it writes `to.len()` bytes, and has done so before the borrow ends.
        unsafe {
            call!(driver, cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), from, to.len(), self.handle))?;
            call!(driver, cuStreamSynchronize(self.handle))
        }
    }

    pub(super) fn upload(self, from: &[u8], to: Address) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: memory that is not pinned is copied to a staging buffer before the call returns.
        unsafe { call!(driver, cuMemcpyHtoDAsync_v2(to, from.as_ptr(), from.len(), self.handle)) }
    }

    /// Has the driver compile `ptx` for this GPU, and returns the kernels named.
    pub(super) fn load<const N: usize>(
        self,
        ptx: &CStr,
        names: [&CStr; N],
    ) -> Result<[Kernel; N], Error> {
        let (driver, mut module) = (self.activate()?, Handle::default());
        let mut kernels = [Kernel(Handle::default()); N];
        // SAFETY: each reads a C string and writes one handle. The module is never unloaded.
        unsafe {
            call!(driver, cuModuleLoadData(&mut module, ptx.as_ptr()))?;
            for (kernel, name) in kernels.iter_mut().zip(names) {
                call!(driver, cuModuleGetFunction(&mut kernel.0, module, name.as_ptr()))?;
            }
        }
        Ok(kernels)
    }

    /// # Safety
    /// `argument` must have the layout of the kernel's one parameter.
    pub(super) unsafe fn launch<T>(
        self,
        Kernel(kernel): Kernel,
        (blocks, threads): (c_uint, c_uint),
        argument: &T,
    ) -> Result<(), Error> {
        let (driver, stream) = (self.activate()?, self.handle);
        let arguments = [std::ptr::from_ref(argument).cast()];
        // SAFETY: the argument is copied before the call returns, and the caller vouches for it.
        unsafe {
            call!(
                driver,
                cuLaunchKernel(
                    kernel,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    0,
                    stream,
                    arguments.as_ptr(),
                    null_mut()
                )
            )
        }
    }

    pub(super) fn new_event(self) -> Result<Event, Error> {
        let (driver, mut event) = (self.activate()?, Handle::default());
        // SAFETY: it writes one handle. Events are reused, and never destroyed.
        unsafe { call!(driver, cuEventCreate(&mut event, 0)) }?;
        Ok(Event(event))
    }

    pub(super) fn record(self, event: Event) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: neither handle is ever destroyed.
        unsafe { call!(driver, cuEventRecord(event.0, self.handle)) }
    }

    pub(super) fn has_passed(self, event: Event) -> Result<bool, Error> {
        let driver = self.activate()?;
        // SAFETY: events are never destroyed.
        let status = driver.functions.cuEventQuery.map(|query| unsafe { query(event.0) });
        driver.ready("cuEventQuery", status)
    }

    pub(super) fn time_between(self, start: Event, end: Event) -> Result<Duration, Error> {
        let (driver, mut milliseconds) = (self.activate()?, 0.0);
        // SAFETY: it writes one float, and events are never destroyed.
        unsafe { call!(driver, cuEventElapsedTime(&mut milliseconds, start.0, end.0)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    pub(super) fn begin_capture(self) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: the stream is never destroyed.
        unsafe { call!(driver, cuStreamBeginCapture_v2(self.handle, CAPTURE_THREAD_LOCAL)) }
    }

    pub(super) fn end_capture(self) -> Result<Graph, Error> {
        let (driver, (mut graph, mut runnable)) = (self.activate()?, Default::default());
        // SAFETY: each writes one handle.
        unsafe {
            call!(driver, cuStreamEndCapture(self.handle, &mut graph))?;
            call!(driver, cuGraphInstantiateWithFlags(&mut runnable, graph, 0))?;
        }
        Ok(Graph(graph, runnable))
    }

    pub(super) fn replay(self, graph: &Graph) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: a `Graph` is alive until `discard` consumes it.
        unsafe { call!(driver, cuGraphLaunch(graph.1, self.handle)) }
    }

    pub(super) fn discard(self, graph: Graph) -> Result<(), Error> {
        let driver = self.activate()?;
        // SAFETY: the handles are consumed, so they are not used again.
        unsafe {
            call!(driver, cuGraphExecDestroy(graph.1))?;
            call!(driver, cuGraphDestroy(graph.0))
        }
    }
}
