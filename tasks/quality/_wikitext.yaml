include: _quality.yaml
dataset_path: Salesforce/wikitext
dataset_name: wikitext-103-raw-v1
test_split: test
process_docs: !function passages.paragraphs
cluster_by: article
limit: 200
output_type: loglikelihood_rolling
window: 512
doc_to_target: text
metric_list: [{metric: perplexity}]
analyses: [{analysis: ratio, metric: perplexity}]
