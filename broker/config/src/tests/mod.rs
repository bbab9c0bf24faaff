mod dynamic;
mod file;
mod table;
