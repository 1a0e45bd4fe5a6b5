"""The terms of art, each in the words with which a report explains it."""

NATS = (
    "A token is one symbol, or the end of a sequence. The loss, in nats per token, is how surprised a model "
    "is by data that it was not fitted to: lower is better, 0 is certainty, and 0.69 is a coin toss. A gain "
    "is a fall in that loss, and ± gives its 95% interval."
)
ODDS_RATIOS = (
    "The odds of an outcome are its probability over that of all others. An odds ratio says how a context "
    "multiplies the odds that the outcome after the arrow comes next. These were picked as the strongest of "
    "many, so they tend to overstate. An arrowhead marks an interval that runs off the scale."
)
TERMS = {
    "previous": "The last symbol.",
    "history": "The two or three symbols before the last.",
    "position": "The step, counted from the start. In a panel, that is age or the calendar.",
    "duration": "How long the present symbol has lasted.",
    "seen": "Which symbols have occurred so far, and how often.",
    "recency": "How long ago each outcome last occurred.",
    "repeat": "What followed the longest earlier match of the present ending.",
}
COVARIATE = "Covariates: facts about a sequence that are known at its start."

# By the heading of a column of the ranking.
COLUMNS = {
    "Bits per token": "The same loss in bits: nats over ln 2. If the symbols are characters, this is bits "
    "per character, with each sequence's end counted as one.",
    "Perplexity": "The loss as a number of equally likely choices at each step.",
    "Spread over seeds": "The standard deviation of the loss, over fits with other random numbers.",
    "BLEU": "How many runs of one to four symbols the outputs share with the references, from 0 to 100.",
    "chrF": "How many runs of one to six characters the outputs share with the references, from 0 to 100.",
    "Diagnosis": "Overfit: it learned noise. Too simple: a closer fit does better. Balanced: it keeps up "
    "with the best, and shows neither fault. Undetermined: the evidence does not say.",
    "Limited by time": "To end within max_seconds, the model was fitted to this share of the training data, "
    "or its training was cut short. It may do better with more time.",
    "Novelty": "The probability that a sequence drawn from the model is not in the training data.",
    "Parameters": "How many numbers were fitted.",
}

# By the call that a row was fitted as.
FAMILIES = {
    "Empirical": "Repeats the training sequences, and nothing else.",
    "Markov": "A Markov chain: the next symbol depends on the last few, as many as its order. Order 0 is "
    "symbol frequencies alone.",
    "NGram": "An n-gram model: a chain that falls back on shorter histories where long ones are rare.",
    "LogLinear": "A regression of the next symbol on named facts about the past.",
    "HMM": "A hidden Markov model: a chain of unseen states, each with its own symbol probabilities.",
    "Automaton": "A hidden Markov model whose next state also depends on the symbol just seen.",
    "BayesianMarkov": "A Markov chain, averaged over the probabilities that the data allows.",
    "BayesianHMM": "A hidden Markov model, averaged over the probabilities that the data allows.",
    "MarkovMixture": "Clusters of sequences, each with its own Markov chain.",
    "RNN": "A recurrent neural network, such as an LSTM, which carries a summary of the past along.",
    "Transformer": "A neural network that looks back over the past at each step.",
    "Mixture": "A weighted mix of other models.",
    "TorchModel": "Your own neural network, trained by seqprob.",
    "Scorer": "Your own function, which gives each whole sequence a score.",
    "Pretrained": "A language model that was trained elsewhere, on other text.",
    "Tokenised": "A model of other tokens, such as words, scored on the same strings as the rest.",
}

# By the name of a model's table.
TABLES = {
    "effects": "Its strongest effects for each term, as odds ratios with 95% intervals.",
    "transition": "Transitions: the probability of what comes next (columns), given the row.",
    "pooled transition": "Transitions, pooled over all steps: the probability of what comes next (columns), "
    "given the row. The model varies them from step to step.",
    "emission": "Emissions: the probability of each outcome in each hidden state. A hidden state is a "
    "situation that the model infers, and its number means nothing.",
    "shares": "Each cluster's share of the sequences. A cluster is a group that follows a chain of its own.",
    "clusters": "Each cluster's chain: the probability of what comes next (columns), given the row. A row "
    "for a symbol that the cluster hardly has is a guess.",
}
