"""Questions about the input itself: what would change the label, and what is f with a few features hidden?"""
