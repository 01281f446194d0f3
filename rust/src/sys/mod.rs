//! DirectML's structs and constants as the crate windows-sys spelt them, and `anydml.h` under its C names.
//!
//! Each struct's `Default` is all zeros, so its pointers are null.

#![allow(missing_docs, non_camel_case_types, non_snake_case)]

use std::ffi::c_void;
use std::slice;

/// Checks each struct's size and its fields' offsets against those that the library reads.
macro_rules! assert_layouts {
    ($($name:ident: $size:literal { $($field:ident: $offset:literal),* })*) => {
        const _: () = {$(
            assert!(std::mem::size_of::<$name>() == $size);
            $(assert!(std::mem::offset_of!($name, $field) == $offset);)*
        )*};
    };
}

macro_rules! default_to_zeros {
    ($($name:ident)*) => {$(
        impl Default for $name {
            #[inline]
            fn default() -> Self {
                // SAFETY: The fields are numbers and raw pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    )*};
}

mod generated;

pub use generated::*;

pub type BOOL = i32;
pub type HRESULT = i32;
pub type PCSTR = *const u8;
/// Not a COM object here: it comes from [`anydml_create_operator`], and has no methods.
pub type IDMLOperator = *mut c_void;

/// The least `TotalTensorSizeInBytes` of a tensor: the bytes up to the end of its last element, rounded up to a
/// multiple of 4. It is 0 if the data type is unknown, a size is 0, or the result would overflow.
///
/// # Safety
///
/// `sizes` must point to `dimensionCount` numbers, and so must `strides` unless it is null, which means packed.
pub unsafe fn DMLCalcBufferTensorSize(
    dataType: DML_TENSOR_DATA_TYPE,
    dimensionCount: u32,
    sizes: *const u32,
    strides: *const u32,
) -> u64 {
    let per_axis = |first: *const u32| {
        // SAFETY: The caller vouches for each pointer that is not null.
        (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, dimensionCount as usize) })
    };
    per_axis(sizes).and_then(|sizes| buffer_size(dataType, sizes, per_axis(strides))).unwrap_or(0)
}

pub(crate) fn data_type_name(data_type: DML_TENSOR_DATA_TYPE) -> &'static str {
    DATA_TYPES.iter().find(|entry| entry.0 == data_type).map_or("UNKNOWN", |entry| entry.1)
}

pub(crate) fn buffer_size(data_type: DML_TENSOR_DATA_TYPE, sizes: &[u32], strides: Option<&[u32]>) -> Option<u64> {
    let &(_, _, bits) = DATA_TYPES.iter().find(|entry| entry.0 == data_type)?;
    let elements = match strides {
        None => sizes.iter().try_fold(1_u64, |count, &size| count.checked_mul(size.into())),
        Some(strides) => sizes.iter().zip(strides).try_fold(1_u64, |count, (&size, &stride)| {
            count.checked_add(u64::from(size.checked_sub(1)?) * u64::from(stride))
        }),
    };
    Some(elements?.checked_mul(bits)?.div_ceil(32) * 4)
}
