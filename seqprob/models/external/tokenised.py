class Tokenised:
    pass
