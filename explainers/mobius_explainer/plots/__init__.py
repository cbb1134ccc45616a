"""The plots. Each lays itself out on a Sheet, which matplotlib then draws. None calls a model."""
