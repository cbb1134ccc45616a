"""How a torch module is called: as the user would, then more cheaply where that gives the same."""
