"""An input and a classifier in, a masking oracle f(m) out."""
