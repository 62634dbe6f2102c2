//! A cause in words.

mod advice;
mod sockets;
mod summary;

pub use advice::advice;
pub use summary::summary;
