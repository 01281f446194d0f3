//! Runs DirectML's operator descriptions without Windows or Direct3D 12. anydml is not Microsoft's.
//!
//! Fill in one of the structs of [`sys`], compile it to an [`Operator`], and dispatch that on slices. A [`Graph`]
//! compiles several descriptions into one operator. The manual is `docs/rust.md` in anydml's repository.
//!
//! Outside `sys`, three functions are `unsafe`: [`Operator::compile`], [`Operator::compile_with`] and [`Graph::node`].
//! They read DirectML's structs, whose raw pointers the compiler cannot check.

mod buffer;
mod error;
mod graph;
mod operator;
mod slots;
pub mod sys;
mod tensor;

pub use buffer::{Absent, Bits, Element, InPlace, Input, Output};
pub use error::{Error, Result};
pub use graph::{Graph, Value};
pub use operator::{Operator, Options};
pub use tensor::TensorDesc;
