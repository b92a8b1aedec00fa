"""A folder for `sys.path`, which is what multiprocessing hands to a child that starts a fresh interpreter."""
