"""Derivatives and `vmap`, from IR to IR. The compiler applies each as it lowers the call, so they
nest in any order, and no pass or back end knows of them."""
