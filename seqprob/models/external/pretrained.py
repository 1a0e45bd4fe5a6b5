class Pretrained:
    pass
