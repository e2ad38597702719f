"""Arrays, frames, formulas and files, turned into replayable numeric rows."""
