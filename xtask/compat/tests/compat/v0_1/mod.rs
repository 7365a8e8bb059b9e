mod builders;
mod files;
mod shop;
mod traits;
