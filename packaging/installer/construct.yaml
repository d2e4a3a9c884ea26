name: ViTScope
version: {{ environ["VITSCOPE_VERSION"] }}
company: ViTScope
reverse_domain_identifier: org.vitscope

channels:
  - {{ environ["VITSCOPE_CHANNEL"] }}
  - conda-forge
channels_remap:  # the installation must not remember a folder of the machine that built it
  - src: {{ environ["VITSCOPE_CHANNEL"] }}
    dest: https://vitscope.invalid
specs:
  - vitscope
  - pytorch * cpu*
  - torchvision * cpu*
menu_packages:
  - vitscope

installer_type: sh  # [linux]
installer_type: pkg  # [osx]
installer_type: exe  # [win]
license_file: ../../resources/vitscope_resources/licences/NOTICE.txt
initialize_conda: false
register_python: false
register_envs: false
check_path_spaces: false  # [win]

# Never ViTScope's own folder, which holds the user's runs and must outlive an uninstallation.
default_prefix: $HOME/.local/opt/vitscope  # [linux]
default_prefix: '%LOCALAPPDATA%\Programs\ViTScope'  # [win]
default_prefix_domain_user: '%LOCALAPPDATA%\Programs\ViTScope'  # [win]
default_location_pkg: Library  # [osx]
pkg_name: vitscope-program  # [osx]
pkg_domains:  # [osx]
  enable_anywhere: true  # [osx]
  enable_currentUserHome: true  # [osx]

welcome_image_text: ViTScope
header_image_text: ViTScope
post_install: post_install.sh  # [linux]
extra_files:  # [unix]
  - uninstall.sh  # [unix]
conclusion_text: ViTScope is in your menu of applications.
