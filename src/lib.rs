pub mod field;
pub mod marks;
pub mod owner;
pub mod policy;
