"""The parts of a PDF page, and the report of measurements that is made of them."""
