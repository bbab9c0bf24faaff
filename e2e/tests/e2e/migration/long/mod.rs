mod directories;
mod leftovers;
mod live;
