# In a clone: conda env create -f environment.yml && conda activate perfutils
name: perfutils
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - beautifulsoup4>=4.13
  - deltalake>=1.5
  - ipykernel>=6.29
  - jinja2>=3.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.9
  - msgspec>=0.19
  - nbconvert-core>=7.16
  - numpy>=2.0
  - nvidia-ml-py>=12
  - onnx>=1.17
  - onnxruntime>=1.24
  - openpyxl>=3.1
  - pandas>=3.0
  - papermill>=2.6
  - prometheus_client>=0.21
  - psutil>=5.9
  - pyarrow>=18
  - python-calamine>=0.4
  - python-dateutil>=2.9
  - requests>=2.32
  - scipy>=1.14
  - seaborn-base>=0.13
  - sympy>=1.12
  - tqdm>=4.66
  - urllib3>=2
  - pip
  - pip:
      - azure-kusto-data>=6
      - azure-kusto-ingest>=6
      - --editable .
