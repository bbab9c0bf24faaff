mod dynamic;
mod file;
mod samples;
mod table;
