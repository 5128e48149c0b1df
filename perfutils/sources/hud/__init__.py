"""The PyTorch HUD as a source: its reply, the tables worth keeping, and ExecuTorch's layouts for them."""
