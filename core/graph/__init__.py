"""The graph's structure: nodes, edges and subgraphs, and the journal of their changes."""
