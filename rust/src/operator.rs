//! A compiled operator or graph.

use std::mem::size_of;
use std::ptr::null_mut;

use crate::buffer::private::{Buffer, Source};
use crate::buffer::{Input, Output};
use crate::error::{c_string, check, Error, Result};
use crate::slots::{Slot, Slots};
use crate::sys::*;

/// A call keeps up to this many buffers on the stack, so that it allocates nothing.
const STACK_BUFFERS: usize = 16;

/// How to compile. Start from `Options::default()`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Such as [`DML_EXECUTION_FLAG_ALLOW_HALF_PRECISION_COMPUTATION`].
    pub flags: DML_EXECUTION_FLAGS,
    /// Refuse all that DirectML documents as refused, such as a buffer that is not aligned to 16 bytes.
    pub strict: bool,
    /// The threads of a dispatch on the CPU. 0 means all that the process may use.
    pub threads: u32,
}

impl From<Options> for anydml_options {
    fn from(Options { flags, strict, threads }: Options) -> Self {
        Self { size: size_of::<Self>() as u32, flags, strict: strict.into(), threads }
    }
}

/// Releases an operator when it is dropped.
#[derive(Debug)]
pub(crate) struct Handle(pub *mut anydml_operator);

// SAFETY: Any thread may call the library.
unsafe impl Send for Handle {}
// SAFETY: Several threads may dispatch at once. Initialising and releasing need exclusive access, and take `&mut`.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: The pointer is null or a live operator, which nothing else holds.
        unsafe { anydml_release(self.0) }
    }
}

/// A compiled operator or graph. Several threads may dispatch it at once, and dropping it frees it.
///
/// The borrow checker keeps an output from overlapping another tensor. To run in place, use
/// [`InPlace`](crate::InPlace).
///
/// ```compile_fail,E0502
/// fn overlap(op: &anydml::Operator, mut x: Vec<f32>) {
///     op.dispatch(&[&x], &mut [&mut x]).unwrap();
/// }
/// ```
#[derive(Debug)]
pub struct Operator {
    pub(crate) handle: Handle,
    pub(crate) slots: Slots,
}

impl Operator {
    /// Checks a description, and compiles it for a device: `"cpu"`, `"cuda"`, one such as `"cuda:1"`, or `"reference"`.
    ///
    /// The description is a reference to an operator's struct, or a [`DML_OPERATOR_DESC`]. It is copied with all that
    /// it points to, so these may be dropped afterwards.
    ///
    /// # Safety
    ///
    /// Each pointer in the description, at any depth, must be null or valid for reading during this call: it points to
    /// as many values as its count says, and a `Desc` points to the struct that its `Type` names. No other mistake in a
    /// description is unsafe.
    pub unsafe fn compile(device: &str, desc: impl Into<DML_OPERATOR_DESC>) -> Result<Self> {
        // SAFETY: The contract is the same.
        unsafe { Self::compile_with(device, desc, Options::default()) }
    }

    /// As [`compile`](Self::compile), with options.
    ///
    /// # Safety
    ///
    /// As for [`compile`](Self::compile).
    pub unsafe fn compile_with(device: &str, desc: impl Into<DML_OPERATOR_DESC>, options: Options) -> Result<Self> {
        let (device, desc) = (c_string("The device", device)?, desc.into());
        let mut handle = Handle(null_mut());
        // SAFETY: The caller vouches for the description, and its slots are read only once the library has accepted it.
        unsafe {
            check(anydml_compile_with(device.as_ptr(), &desc, &options.into(), &mut handle.0))?;
            Ok(Self { handle, slots: Slots::read(&desc, None)? })
        }
    }

    /// Copies the values of the inputs that are `OWNED_BY_DML`. All other inputs are [`Absent`](crate::Absent).
    ///
    /// Call it before the first dispatch, and again to replace the values. An operator that owns nothing needs no call.
    pub fn initialize(&mut self, inputs: &[&dyn Input]) -> Result<()> {
        self.with_buffers(inputs, &mut [], |inputs, _| {
            // SAFETY: The inputs are borrowed for the call, and `&mut self` excludes any other call on the operator.
            unsafe { anydml_initialize(self.handle.0, inputs.as_ptr(), inputs.len()) }
        })
    }

    /// Runs the operator, and returns once the outputs are written.
    ///
    /// Pass a buffer for each tensor field, in the struct's order, and for each tensor of a field that is an array.
    /// Absent tensors and owned inputs are [`Absent`](crate::Absent). A buffer must have its tensor's data type, and
    /// reach its last element. If one is refused, nothing has been written.
    pub fn dispatch(&self, inputs: &[&dyn Input], outputs: &mut [&mut dyn Output]) -> Result<()> {
        self.with_buffers(inputs, outputs, |inputs, outputs| {
            // SAFETY: The buffers are borrowed for the call, the outputs exclusively. The library checks their number
            // and their sizes, writes only to outputs, and keeps no pointer.
            unsafe { anydml_dispatch(self.handle.0, inputs.as_ptr(), inputs.len(), outputs.as_ptr(), outputs.len()) }
        })
    }

    /// Checks the buffers' data types, and passes their memory to a function of the library.
    fn with_buffers(
        &self,
        inputs: &[&dyn Input],
        outputs: &mut [&mut dyn Output],
        call: impl FnOnce(&[anydml_buffer], &[anydml_buffer]) -> HRESULT,
    ) -> Result<()> {
        with_array(Buffer::NULL, outputs.len(), |written| {
            with_array(Buffer::NULL.memory, inputs.len() + outputs.len(), |memory| {
                let (input_memory, output_memory) = memory.split_at_mut(inputs.len());
                for (n, output) in outputs.iter_mut().enumerate() {
                    written[n] = output.buffer();
                    output_memory[n] = checked_memory(&self.slots.outputs, written.len(), n, written[n])?;
                }
                for (n, input) in inputs.iter().enumerate() {
                    let buffer = match input.source() {
                        Source::Buffer(buffer) => buffer,
                        Source::Output(index) => *written.get(index).ok_or_else(|| no_output(index, written.len()))?,
                    };
                    input_memory[n] = checked_memory(&self.slots.inputs, inputs.len(), n, buffer)?;
                }
                check(call(input_memory, output_memory))
            })
        })
    }
}

/// Checks the data type of one of `count` buffers. A wrong count is the likelier cause, which the library then names.
fn checked_memory(slots: &[Slot], count: usize, index: usize, buffer: Buffer) -> Result<anydml_buffer> {
    if count == slots.len() {
        slots[index].check(buffer.data_type)?;
    }
    Ok(buffer.memory)
}

fn no_output(index: usize, count: usize) -> Error {
    Error::invalid_argument(format!("An input is InPlace({index}); expected an index below {count}, of an output."))
}

fn with_array<T: Copy, R>(value: T, length: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    if length <= STACK_BUFFERS {
        body(&mut [value; STACK_BUFFERS][..length])
    } else {
        body(&mut vec![value; length])
    }
}
