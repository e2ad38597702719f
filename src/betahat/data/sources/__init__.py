"""Where rows are kept: arrays, frames, files and Dask."""
