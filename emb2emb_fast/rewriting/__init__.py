"""The Rewriter: split, select, propose, check and assemble, with the editors and checkers that it uses."""
