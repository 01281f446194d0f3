//! A failure's HRESULT and message.

use std::ffi::{CStr, CString};
use std::fmt;

use crate::sys::{anydml_last_error, ANYDML_E_INVALIDARG, HRESULT};

/// The result of a call that anydml may refuse.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It is displayed as its message.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    hresult: HRESULT,
    message: String,
}

impl Error {
    /// One of the `ANYDML_E_` constants of [`sys`](crate::sys).
    pub fn hresult(&self) -> HRESULT {
        self.hresult
    }

    /// Names the operator and the field, what was seen there, and what was expected.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn invalid_argument(message: String) -> Self {
        Self { hresult: ANYDML_E_INVALIDARG, message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// `unwrap` and `main` print this form, so the message keeps its lines and its quotes.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#010X}: {}", self.hresult, self.message)
    }
}

impl std::error::Error for Error {}

/// Takes the result of the call that this thread has just made.
pub(crate) fn check(hresult: HRESULT) -> Result<()> {
    if hresult >= 0 {
        return Ok(());
    }
    // SAFETY: The message is never null, and lasts until this thread's next failure.
    let message = unsafe { CStr::from_ptr(anydml_last_error()) };
    Err(Error { hresult, message: message.to_string_lossy().into_owned() })
}

pub(crate) fn c_string(subject: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid_argument(format!("{subject} is {text:?}; expected no NUL in it.")))
}
