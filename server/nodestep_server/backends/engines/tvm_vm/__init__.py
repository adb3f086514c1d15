"""TVM's virtual machine. Its library has no graph, so the calls of a trial pass make one."""
