"""What steering is: layers, positions, operators and the edits they make to hidden states."""
