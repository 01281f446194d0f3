//! The data types that an operator's buffers must have. The library sees only bytes, so they are checked here.

use std::slice;

use crate::buffer::BYTES;
use crate::error::{Error, Result};
use crate::sys::*;

/// Defines `SIGNATURES`, and converts a reference to each operator's struct to a `DML_OPERATOR_DESC`.
macro_rules! operators {
    ($($kind:ident: $desc:ident ($($inputs:tt)*) -> ($($outputs:tt)*);)*) => {
        use super::{Field, Signature};
        use crate::sys::*;

        pub(super) const SIGNATURES: &[Signature] = &[$(Signature {
            kind: $kind,
            name: stringify!($kind),
            inputs: fields!($desc: $($inputs)*),
            outputs: fields!($desc: $($outputs)*),
        }),*];

        $(impl From<&$desc> for DML_OPERATOR_DESC {
            #[inline]
            fn from(desc: &$desc) -> Self {
                Self { Type: $kind, Desc: std::ptr::from_ref(desc).cast() }
            }
        })*
    };
}

macro_rules! fields {
    ($desc:ident: $($name:ident $([$count:ident])?),*) => {
        &[$(Field {
            name: stringify!($name),
            offset: std::mem::offset_of!($desc, $name),
            count_offset: fields!(@count $desc $($count)?),
        }),*]
    };
    (@count $desc:ident) => { None };
    (@count $desc:ident $count:ident) => { Some(std::mem::offset_of!($desc, $count)) };
}

mod generated;

impl From<&DML_OPERATOR_DESC> for DML_OPERATOR_DESC {
    fn from(desc: &DML_OPERATOR_DESC) -> Self {
        *desc
    }
}

/// Where an operator's struct holds its tensors.
struct Signature {
    kind: DML_OPERATOR_TYPE,
    name: &'static str,
    inputs: &'static [Field],
    outputs: &'static [Field],
}

/// A pointer to a tensor or, if another field counts them, to an array of tensors.
struct Field {
    name: &'static str,
    offset: usize,
    count_offset: Option<usize>,
}

/// The place of one buffer in a dispatch.
#[derive(Debug)]
pub(crate) struct Slot {
    /// As errors begin, such as `GRU: InputTensor`.
    pub name: String,
    /// An absent tensor has none. An input of a graph has those of all the tensors that read it.
    pub data_types: Vec<DML_TENSOR_DATA_TYPE>,
}

#[derive(Debug)]
pub(crate) struct Slots {
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
}

impl Slot {
    pub fn is_absent(&self) -> bool {
        self.data_types.is_empty()
    }

    pub fn check(&self, data_type: DML_TENSOR_DATA_TYPE) -> Result<()> {
        match self.data_types.iter().find(|&&expected| data_type != expected && data_type != BYTES) {
            None => Ok(()),
            Some(&expected) => Err(self.wrong_type(data_type, expected)),
        }
    }

    #[cold]
    fn wrong_type(&self, actual: DML_TENSOR_DATA_TYPE, expected: DML_TENSOR_DATA_TYPE) -> Error {
        let [actual, expected] = [actual, expected].map(data_type_name);
        Error::invalid_argument(format!(
            "{} is bound to type {actual}; expected {expected}.\n\
             Types are never converted silently. To bind a slice's bytes, wrap it in `Bits`.",
            self.name
        ))
    }
}

impl Slots {
    /// Reads the slots of a description. A `label` names its node in a graph.
    ///
    /// # Safety
    ///
    /// The description must be valid as `Operator::compile` demands, and the library must have accepted it.
    pub unsafe fn read(desc: &DML_OPERATOR_DESC, label: Option<&str>) -> Result<Self> {
        let signature =
            generated::SIGNATURES.iter().find(|signature| signature.kind == desc.Type).ok_or_else(|| {
                let why = "The library is of a later release than the crate.";
                Error::invalid_argument(format!("Type is {}; expected an operator that `sys` has.\n{why}", desc.Type))
            })?;
        let operator = signature.name.trim_start_matches("DML_OPERATOR_");
        let title = label.map_or(operator.to_owned(), |label| format!("{operator} \"{label}\""));
        let [inputs, outputs] = [signature.inputs, signature.outputs].map(|fields| {
            // SAFETY: `Desc` points to the struct that has these fields.
            fields.iter().flat_map(|field| unsafe { field.slots(desc, &title) }).collect()
        });
        Ok(Self { inputs, outputs })
    }
}

impl Field {
    /// # Safety
    ///
    /// As for `Slots::read`, and the description's struct must have this field.
    unsafe fn slots(&self, desc: &DML_OPERATOR_DESC, title: &str) -> Vec<Slot> {
        let name = format!("{title}: {}", self.name);
        // SAFETY: The offsets lie within the struct. The library has refused any other kind of tensor than a buffer,
        // and any null pointer but that of an absent tensor or an empty array.
        unsafe {
            let data_type = |tensor: &DML_TENSOR_DESC| (*tensor.Desc.cast::<DML_BUFFER_TENSOR_DESC>()).DataType;
            let first: *const DML_TENSOR_DESC = *desc.Desc.byte_add(self.offset).cast();
            let Some(count_offset) = self.count_offset else {
                return vec![Slot { name, data_types: first.as_ref().map(data_type).into_iter().collect() }];
            };
            let count: u32 = *desc.Desc.byte_add(count_offset).cast();
            let tensors = if first.is_null() { &[] } else { slice::from_raw_parts(first, count as usize) };
            let slot = |(n, tensor)| Slot { name: format!("{name}[{n}]"), data_types: vec![data_type(tensor)] };
            tensors.iter().enumerate().map(slot).collect()
        }
    }
}
