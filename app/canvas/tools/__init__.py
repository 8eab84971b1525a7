"""What the actions of the Edit, Node, Arrange and View menus work on."""
