//! A tensor's description that owns what it points to.

use std::fmt;
use std::ops::Deref;
use std::ptr::null;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::sys::*;

/// A [`DML_TENSOR_DESC`] with its buffer's description, sizes and strides. For a struct's field, write `&*tensor`.
///
/// A copy, `*tensor`, points into this value, so keep this one until the description has been compiled.
///
/// DirectML's rules for tensors are checked when an operator that holds one is compiled.
#[derive(Clone)]
pub struct TensorDesc {
    desc: DML_TENSOR_DESC,
    // Each of these is pointed to from the one before, and an `Arc` keeps its address through moves and clones.
    buffer: Arc<DML_BUFFER_TENSOR_DESC>,
    sizes_and_strides: Arc<[u32]>,
}

// SAFETY: Its pointers lead only into its own `Arc`s, whose contents never change.
unsafe impl Send for TensorDesc {}
// SAFETY: As for `Send`.
unsafe impl Sync for TensorDesc {}

impl TensorDesc {
    /// A tensor that is packed in row-major order.
    pub fn new(data_type: DML_TENSOR_DATA_TYPE, sizes: &[u32]) -> Self {
        Self::from_parts(data_type, sizes, None)
    }

    /// A tensor with a stride for each size. Strides count elements, and a stride of 0 broadcasts.
    pub fn strided(data_type: DML_TENSOR_DATA_TYPE, sizes: &[u32], strides: &[u32]) -> Result<Self> {
        if strides.len() != sizes.len() {
            let (actual, expected) = (strides.len(), sizes.len());
            let message = format!("Strides has length {actual}; expected {expected}.\nEach size needs a stride.");
            return Err(Error::invalid_argument(message));
        }
        Ok(Self::from_parts(data_type, sizes, Some(strides)))
    }

    /// The same tensor with the flag `OWNED_BY_DML`, whose values go to [`initialize`](crate::Operator::initialize).
    #[must_use = "the tensor itself is not changed"]
    pub fn owned_by_dml(&self) -> Self {
        let buffer = DML_BUFFER_TENSOR_DESC { Flags: DML_TENSOR_FLAG_OWNED_BY_DML, ..*self.buffer };
        Self::from_buffer(buffer, self.sizes_and_strides.clone())
    }

    fn from_parts(data_type: DML_TENSOR_DATA_TYPE, sizes: &[u32], strides: Option<&[u32]>) -> Self {
        let numbers: Arc<[u32]> = [sizes, strides.unwrap_or_default()].concat().into();
        let buffer = DML_BUFFER_TENSOR_DESC {
            DataType: data_type,
            DimensionCount: sizes.len().try_into().unwrap_or(u32::MAX),
            Sizes: numbers.as_ptr(),
            Strides: strides.map_or(null(), |_| numbers[sizes.len()..].as_ptr()),
            // Where there is no such size, the library should blame the data type or the sizes, and not this field.
            TotalTensorSizeInBytes: buffer_size(data_type, sizes, strides).unwrap_or(u64::MAX - 3),
            ..Default::default()
        };
        Self::from_buffer(buffer, numbers)
    }

    fn from_buffer(buffer: DML_BUFFER_TENSOR_DESC, sizes_and_strides: Arc<[u32]>) -> Self {
        #[allow(clippy::arc_with_non_send_sync)] // The raw pointers hide that threads may share it.
        let buffer = Arc::new(buffer);
        let desc = DML_TENSOR_DESC { Type: DML_TENSOR_TYPE_BUFFER, Desc: Arc::as_ptr(&buffer).cast() };
        Self { desc, buffer, sizes_and_strides }
    }
}

impl fmt::Debug for TensorDesc {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sizes, strides) = self.sizes_and_strides.split_at(self.buffer.DimensionCount as usize);
        formatter
            .debug_struct("TensorDesc")
            .field("DataType", &format_args!("{}", data_type_name(self.buffer.DataType)))
            .field("Flags", &self.buffer.Flags)
            .field("Sizes", &sizes)
            .field("Strides", &(!strides.is_empty()).then_some(strides))
            .finish()
    }
}

impl Deref for TensorDesc {
    type Target = DML_TENSOR_DESC;

    fn deref(&self) -> &DML_TENSOR_DESC {
        &self.desc
    }
}
