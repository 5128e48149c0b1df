"""What the stability figures mean, for each series and for groups of them."""
