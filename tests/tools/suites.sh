# cookiecutter's suite, which writes its user's home, with pytest-cov; other plugins; and pytest 7.0.
pip="python -m pip --quiet --disable-pip-version-check"
$pip download --no-deps --no-binary cookiecutter --dest "$1" cookiecutter==2.7.1
mkdir "$1/cookiecutter"
tar -xzf "$1"/cookiecutter-*.tar.gz -C "$1/cookiecutter" --strip-components=1
$pip install --no-deps --target "$1/site" cookiecutter==2.7.1 arrow==1.4.0 binaryornot==0.6.0 \
    python-slugify==9.2.1 text-unidecode==1.3 PyYAML==6.0.5 pytest-mock==3.17.0 \
    pytest-cov==7.1.0 coverage==7.18.0
$pip install --no-deps --target "$1/reruns" pytest-rerunfailures==16.7
$pip install --no-deps --target "$1/reports" pytest-html==4.2.0 pytest-metadata==3.1.1 \
    pytest-reportlog==1.0.0 allure-pytest==2.16.2 allure-python-commons==2.16.2
$pip install --no-deps --target "$1/pytest7" pytest==7.0.1 pluggy==1.0.0 py==1.11.0 tomli==2.5.0
