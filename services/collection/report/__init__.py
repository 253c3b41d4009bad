"""A report on a collection, as one HTML file or as a workbook."""

from aspectlens.services.collection.report.writer import write_analysis_report, write_report

__all__ = ["write_analysis_report", "write_report"]
