class GrowthLogic:
    def __init__(self, worker):
        self._worker = worker
