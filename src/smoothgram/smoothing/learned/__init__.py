"""Learned smoothing: a small network rescales Kneser-Ney's two terms for each n-gram.

With a for the n-gram's adjusted count, D for its discount, and (z0, z1) = network(its features):

    discounted count = (a - D) exp(z0)        its part of the back-off mass = D exp(z1)

The network is needed only in training. Word classes are among its features, and they also choose
unseen bigrams to store in place of the least useful n-grams. The result is an ordinary back-off
model.

    folds -> word_features, class_features, features -> examples -> fitting (network, loss)
          -> plans -> trading (unseen_bigrams); `class_bigrams` has the class models
"""
