from tools.results_page.writing import write_all

write_all()
