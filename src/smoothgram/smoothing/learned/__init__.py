"""Learned smoothing: a small network rescales what each n-gram keeps and passes under Kneser-Ney.

    keep(hw) = (a - D) exp(z0)      pass(hw) = D exp(z1)      (z0, z1) = network(traits of hw)

It is needed only in training. The result is an ordinary back-off model.

    words, traits -> examples -> fitting (network, loss) -> plans

`training/learning.py` chooses the text to hold out, and drives these.
"""
