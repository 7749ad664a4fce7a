"""The tab Measure: the figures and the export of any segmentation, on any of its scans."""
