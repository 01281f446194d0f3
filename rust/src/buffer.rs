//! What may be bound to a tensor.

use std::mem::size_of_val;
use std::ptr::null_mut;

use crate::sys::*;
use private::{Buffer, Source};

/// A type whose slices can be bound. A slice must have its tensor's data type, unless it is raw bytes (`u8`).
///
/// # Safety
///
/// The type must have no padding and no interior mutability, and every bit pattern must be a value of it.
pub unsafe trait Element: Copy {
    /// The data type of the tensors that hold such elements.
    const DATA_TYPE: DML_TENSOR_DATA_TYPE;
}

macro_rules! elements {
    ($($number:ty: $data_type:ident),*) => {$(
        // SAFETY: It is a plain number.
        unsafe impl Element for $number {
            const DATA_TYPE: DML_TENSOR_DATA_TYPE = $data_type;
        }
    )*};
}

elements! {
    f32: DML_TENSOR_DATA_TYPE_FLOAT32, f64: DML_TENSOR_DATA_TYPE_FLOAT64,
    i8: DML_TENSOR_DATA_TYPE_INT8, u8: DML_TENSOR_DATA_TYPE_UINT8,
    i16: DML_TENSOR_DATA_TYPE_INT16, u16: DML_TENSOR_DATA_TYPE_UINT16,
    i32: DML_TENSOR_DATA_TYPE_INT32, u32: DML_TENSOR_DATA_TYPE_UINT32,
    i64: DML_TENSOR_DATA_TYPE_INT64, u64: DML_TENSOR_DATA_TYPE_UINT64
}

/// The data type of raw bytes, which any tensor takes.
pub(crate) const BYTES: DML_TENSOR_DATA_TYPE = u8::DATA_TYPE;

/// What an operator can read: a slice, an array, a `Vec` or a `Box` of [`Element`]s, or a reference to one. It may also
/// be [`Absent`], [`InPlace`], [`Bits`], or an `Option`, where `None` is absent.
pub trait Input: private::Read {}

/// What an operator can write. It is as for [`Input`], but mutable.
pub trait Output: private::Write {}

impl<T: private::Read + ?Sized> Input for T {}
impl<T: private::Write + ?Sized> Output for T {}

/// Binds nothing: for a tensor that is absent, or for an input that this call does not take.
#[derive(Clone, Copy, Debug)]
pub struct Absent;

/// Binds an input to the memory of the output with this index. An operator that cannot run in place refuses it.
#[derive(Clone, Copy, Debug)]
pub struct InPlace(pub usize);

/// Binds elements as raw bytes, whatever the tensor's data type, as in `Bits(&halves)` for FLOAT16 values in `u16`s.
#[derive(Clone, Copy, Debug)]
pub struct Bits<T>(pub T);

/// The pointers are trusted, so no other crate may implement these traits.
pub(crate) mod private {
    use super::*;

    #[derive(Clone, Copy)]
    pub struct Buffer {
        pub memory: anydml_buffer,
        pub data_type: DML_TENSOR_DATA_TYPE,
    }

    pub enum Source {
        Buffer(Buffer),
        Output(usize),
    }

    pub trait Read {
        /// The memory may be read for as long as `self` is borrowed.
        fn source(&self) -> Source;
    }

    pub trait Write {
        /// The memory may be read and written for as long as `self` is borrowed.
        fn buffer(&mut self) -> Buffer;
    }
}

impl Buffer {
    pub(crate) const NULL: Self = Self { memory: anydml_buffer { data: null_mut(), size: 0 }, data_type: BYTES };

    fn new<T: Element>(size: usize, first: *mut T) -> Self {
        Self { memory: anydml_buffer { data: first.cast(), size }, data_type: T::DATA_TYPE }
    }
}

impl<T: Element> private::Read for [T] {
    fn source(&self) -> Source {
        Source::Buffer(Buffer::new(size_of_val(self), self.as_ptr().cast_mut()))
    }
}

impl<T: Element> private::Write for [T] {
    fn buffer(&mut self) -> Buffer {
        Buffer::new(size_of_val(self), self.as_mut_ptr())
    }
}

/// Binds a container as the slice that it holds.
macro_rules! as_slice {
    ($([$($generics:tt)*] $container:ty),*) => {$(
        impl<T: Element, $($generics)*> private::Read for $container {
            fn source(&self) -> Source {
                self[..].source()
            }
        }

        impl<T: Element, $($generics)*> private::Write for $container {
            fn buffer(&mut self) -> Buffer {
                self[..].buffer()
            }
        }
    )*};
}

as_slice! { [const N: usize] [T; N], [] Vec<T>, [] Box<[T]> }

impl<T: Input + ?Sized> private::Read for &T {
    fn source(&self) -> Source {
        (**self).source()
    }
}

impl<T: Input + ?Sized> private::Read for &mut T {
    fn source(&self) -> Source {
        (**self).source()
    }
}

impl<T: Output + ?Sized> private::Write for &mut T {
    fn buffer(&mut self) -> Buffer {
        (**self).buffer()
    }
}

impl private::Read for Absent {
    fn source(&self) -> Source {
        Source::Buffer(Buffer::NULL)
    }
}

impl private::Write for Absent {
    fn buffer(&mut self) -> Buffer {
        Buffer::NULL
    }
}

impl<T: Input> private::Read for Option<T> {
    fn source(&self) -> Source {
        self.as_ref().map_or(Source::Buffer(Buffer::NULL), T::source)
    }
}

impl<T: Output> private::Write for Option<T> {
    fn buffer(&mut self) -> Buffer {
        self.as_mut().map_or(Buffer::NULL, T::buffer)
    }
}

impl private::Read for InPlace {
    fn source(&self) -> Source {
        Source::Output(self.0)
    }
}

impl<T: Input> private::Read for Bits<T> {
    fn source(&self) -> Source {
        match self.0.source() {
            Source::Buffer(buffer) => Source::Buffer(Buffer { data_type: BYTES, ..buffer }),
            output => output,
        }
    }
}

impl<T: Output> private::Write for Bits<T> {
    fn buffer(&mut self) -> Buffer {
        Buffer { data_type: BYTES, ..self.0.buffer() }
    }
}
