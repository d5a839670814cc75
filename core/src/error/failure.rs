//! What a handler returns when its actor should be restarted.

use std::any::Any;
use std::error::Error;
use std::fmt;

/// An actor's failure, which its [`Supervision`](crate::Supervision) deals with.
///
/// `?` converts any error, boxed error or string into a `Failure`. Errors that the caller should
/// handle belong in the reply instead.
pub struct Failure(Box<dyn Error + Send + Sync>);

impl Failure {
    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        format!("panicked: {}", text.unwrap_or("(no message)")).into()
    }

    /// Returns the underlying error.
    pub fn into_inner(self) -> Box<dyn Error + Send + Sync> {
        self.0
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

/// Shows the error and its sources, outermost first.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        for source in std::iter::successors(self.0.source(), |error| (*error).source()) {
            write!(f, ": {source}")?;
        }
        Ok(())
    }
}

/// Shows the same text as `Display`, because a `main` that returns a `Failure` prints it this way.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Returns early with an error, which is converted as `?` converts it.
///
/// ```
/// # use airside_core::{Failure, bail};
/// fn check(amount: i64) -> Result<(), Failure> {
///     if amount < 0 {
///         bail!("{amount} is negative");
///     }
///     if amount == 0 {
///         bail!(std::io::Error::other("there is nothing to pay"));
///     }
///     Ok(())
/// }
/// assert_eq!(check(-1).unwrap_err().to_string(), "-1 is negative");
/// ```
#[macro_export]
macro_rules! bail {
    ($text:literal $(, $($argument:tt)*)?) => {
        $crate::bail!(::std::format!($text $(, $($argument)*)?))
    };
    ($error:expr $(,)?) => {
        return ::core::result::Result::Err(::core::convert::From::from($error))
    };
}
