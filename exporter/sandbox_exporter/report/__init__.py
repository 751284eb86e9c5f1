"""`report`: gathers past runs from every kind of input, and lays out what they show."""
