"""Blind deblurring of one photo: estimating its point spread function (PSF), and deconvolving."""
